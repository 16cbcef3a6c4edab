"""Reading the page in a browser's tab."""

from playwright.sync_api import expect


def names(page):
    return page.locator("td.name a")


def settled(page):
    expect(page.locator("#view")).to_have_attribute("aria-busy", "false")
