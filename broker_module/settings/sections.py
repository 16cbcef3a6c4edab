"""What can be set. Nothing has a remote default, and no error quotes a value: it may be secret."""

# No postponed annotations: pydantic evaluates these, on Python 3.9 too.
import difflib
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Optional

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    model_validator,
)

_SECRETS = ("password", "key_password", "url", "registry_url")
# The delivery guarantee rests on these, or they have a setting of their own.
_RESERVED = re.compile(
    r"(topic\.)?"  # librdkafka takes any property of topics behind this prefix too
    r"(bootstrap\.servers|metadata\.broker\.list|group\.(id|protocol)|transactional\.id"
    r"|enable\.(auto\.commit|idempotence|partition\.eof)|auto\.(offset\.reset|commit\.enable)"
    r"|(request\.required\.)?acks|partition\.assignment\.strategy|(message|delivery)\.timeout\.ms)"
)


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"must be {expected}")
        return text

    return AfterValidator(check)


def _items(value: Any) -> Any:
    """A list, which may be written with commas."""
    return re.findall(r"[^,\s]+", value) if isinstance(value, str) else value


def _joined(value: Any) -> Any:
    return ",".join(map(str, _items(value))) if isinstance(value, (str, list)) else value


def _text(value: Any) -> Any:
    if isinstance(value, (int, float)):
        return str(value).lower()
    return value


def _properties(table: Any, prefix: str = "") -> Any:
    """librdkafka's names, from TOML's dotted keys or the environment's underscores."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, Any] = {}
    for key, value in table.items():
        name = prefix + (key if key == "log_level" else key.replace("_", "."))
        if _RESERVED.fullmatch(name):
            raise ValueError(f"{name} cannot be set here")
        flat.update(_properties(value, f"{name}.") if isinstance(value, dict) else {name: value})
    return flat


_HOST = r"(\[[\w:.%]+\]|[\w.-]+)"
Servers = Annotated[
    str, BeforeValidator(_joined), _matching(rf"{_HOST}(:\d+)?(,{_HOST}(:\d+)?)*", "host:port")
]
Topic = Annotated[str, _matching(r"[\w.-]{1,249}", "a topic's name: letters, digits and . _ -")]
Secret = Annotated[SecretStr, BeforeValidator(_text)]


def reveal(secret: Optional[SecretStr]) -> Optional[str]:
    return None if secret is None else secret.get_secret_value()


class Section(BaseModel):
    """A table of the file. A secret `x` can be read from the file that `x_file` names."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _read_secrets(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = dict(values)
        secrets = [name for name in _SECRETS if name in cls.model_fields]
        for name in secrets:
            if path := values.pop(f"{name}_file", None):
                if name in values:
                    raise ValueError(f"give {name} or {name}_file, not both")
                try:
                    text = Path(str(path)).expanduser().read_text(encoding="utf-8-sig")
                except (OSError, UnicodeError) as error:
                    cause = getattr(error, "strerror", "it is not UTF-8 text")
                    raise ValueError(f"cannot read {name}_file: {cause}") from None
                values[name] = text.strip("\r\n")
        if unknown := values.keys() - cls.model_fields.keys():
            key = min(unknown)
            known = [*cls.model_fields, *(f"{name}_file" for name in secrets)]
            close = difflib.get_close_matches(key, known, 1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise ValueError(f"unknown key {key}{hint}")
        return values


class Cluster(Section):
    """How to reach and log in to one Kafka cluster."""

    servers: Servers
    username: Optional[str] = None
    password: Optional[Secret] = None
    mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = "SCRAM-SHA-512"
    tls: Optional[bool] = None
    ca_file: Optional[FilePath] = None
    certificate_file: Optional[FilePath] = None
    key_file: Optional[FilePath] = None
    key_password: Optional[Secret] = None
    kafka: Annotated[dict[str, Secret], BeforeValidator(_properties)] = {}

    @model_validator(mode="after")
    def _check_login(self) -> "Cluster":
        if bool(self.username) != bool(self.password):
            raise ValueError("give both username and password, or neither")
        if self.tls is False and (self.ca_file or self.certificate_file):
            raise ValueError("certificates are given, but tls is false")
        return self

    def client_config(self) -> dict[str, Any]:
        """The settings under librdkafka's names. They hold the secrets: never log them."""
        # PLAIN sends the password itself, so it goes over TLS unless the operator says otherwise.
        implied = self.ca_file or self.certificate_file or self.mechanism == "PLAIN"
        transport = "ssl" if (implied if self.tls is None else self.tls) else "plaintext"
        config = {
            "bootstrap.servers": self.servers,
            "security.protocol": f"sasl_{transport}" if self.username else transport,
            "sasl.mechanism": self.username and self.mechanism,
            "sasl.username": self.username,
            "sasl.password": reveal(self.password),
            "ssl.ca.location": self.ca_file,
            "ssl.certificate.location": self.certificate_file,
            "ssl.key.location": self.key_file,
            "ssl.key.password": reveal(self.key_password),
            "ssl.endpoint.identification.algorithm": "https",
            **{name: reveal(value) for name, value in self.kafka.items()},
        }
        return {name: str(value) for name, value in config.items() if value}


class Source(Cluster):
    """A cluster, and the topics on it that hold alerts."""

    topics: Annotated[tuple[Topic, ...], BeforeValidator(_items)] = ()
    pattern: Optional[re.Pattern] = None
    group: str = Field(default="rainbow-broker", min_length=1)
    start: Literal["earliest", "latest"] = "earliest"
    refresh_seconds: float = Field(default=10.0, ge=0.1, le=3600)

    def reads(self, topic: str) -> bool:
        return topic in self.topics or bool(self.pattern and self.pattern.fullmatch(topic))


class Output(Cluster):
    """The cluster that packets and rejections go to."""

    topic: Topic = "rainbow"
    rejected_topic: Topic = "rainbow-rejected"
    private_topic: Optional[Topic] = None
    framing: Literal["container", "confluent", "fink"] = "container"
    full: bool = False
    registry_url: Optional[Secret] = None

    def packet_topics(self, private: bool) -> list[str]:
        """What a subscriber reads, with or without the private packets."""
        if private and self.private_topic not in (None, self.topic):
            return [self.topic, str(self.private_topic)]
        return [self.topic]


class History(Section):
    """A PostgreSQL `url`, or else an SQLite file."""

    url: Optional[Secret] = None
    path: Path = Path("rainbow-history.sqlite")
    expiry_days: int = Field(default=365, ge=1)

    @model_validator(mode="after")
    def _check_kind(self) -> "History":
        url = reveal(self.url)
        if url is not None and "path" in self.model_fields_set:
            raise ValueError("give url or path, not both")
        if url is not None and not url.startswith(("postgresql://", "postgres://")):
            raise ValueError("url must start with postgresql://")
        if re.search(r"\w\w:[/\\]", str(self.path)):
            raise ValueError("path is for an SQLite file; give a database's address as url")
        return self

    def location(self) -> str:
        return reveal(self.url) or str(self.path.expanduser())


class Schemas(Section):
    """Where to find the schemas of messages that carry only an id, as Rubin's do."""

    folder: Optional[Path] = None
    registry_url: Optional[Secret] = None
    wait_seconds: float = Field(default=30.0, ge=0, le=3600)


class Monitoring(Section):
    host: str = "127.0.0.1"
    port: Optional[int] = Field(default=None, ge=1, le=65535)
    log_format: Literal["auto", "json", "text"] = "auto"
    log_level: Literal["debug", "info", "warning", "error"] = "info"


class Settings(Section):
    """Everything that a worker needs."""

    sources: dict[str, Source] = Field(min_length=1)
    output: Output
    history: History = Field(default_factory=History)
    schemas: Schemas = Field(default_factory=Schemas)
    monitoring: Monitoring = Field(default_factory=Monitoring)
    filters: dict[Topic, str] = {}
    model: Optional[str] = None
    dust_map: Optional[Path] = None
    galaxies: Optional[Path] = None
    workers: int = Field(default=1, ge=1, le=256)
    batch_size: int = Field(default=500, ge=1, le=10_000)
    stop_seconds: float = Field(default=25.0, gt=0)

    @model_validator(mode="after")
    def _check_topics(self) -> "Settings":
        private = self.output.private_topic
        for name, source in self.sources.items():
            if not (source.topics or source.pattern):
                raise ValueError(f"sources.{name} needs topics or a pattern")
            beside_output = source.servers == self.output.servers
            if private and source.reads(private) and (beside_output or private in source.topics):
                raise ValueError(f"sources.{name} would read output.private_topic")
        if private and self.written_topics.count(private) > 1:
            raise ValueError("output.private_topic needs a topic of its own")
        if len(set(self.written_topics)) < len(self.written_topics):
            raise ValueError("the output, the rejections and each filter need a topic of their own")
        if self.output.framing == "confluent" and not self.output.registry_url:
            raise ValueError("the confluent framing needs output.registry_url")
        return self

    @property
    def written_topics(self) -> list[str]:
        output = self.output
        private = [output.private_topic] if output.private_topic else []
        return [output.topic, output.rejected_topic, *self.filters, *private]
