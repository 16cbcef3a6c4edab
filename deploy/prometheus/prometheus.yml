# For docker-compose.yml, whose DNS gives an address for each replica.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yml]
scrape_configs:
  - job_name: rainbow-broker
    dns_sd_configs:
      - { names: [workers], type: A, port: 9464 }
