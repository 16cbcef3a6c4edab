"""The places that messages go to: a service that apprise knows, or the terminal in a dry run."""

from __future__ import annotations

import queue
import re
import threading
from typing import Any, Protocol

from broker_module.errors import InputError
from broker_module.notify.notices import Message
from broker_module.notify.urls import Address

try:
    import apprise
    from apprise.attachment.memory import AttachMemory
    from apprise.plugins.custom_json import NotifyJSON
except ImportError as error:
    raise InputError("notify needs apprise: install rainbow-broker's `notify` extra") from error

from broker_module.notify import failures
from broker_module.notify.failures import Failure

# apprise waits for 4 seconds. A service that is merely slow would get each message many times.
ANSWER_SECONDS = 15.0
_ANSWERS_A_MESSAGE = 4  # an upload takes several
_MAX_CHARACTERS = 7000  # Slack accepts more, but shows little more
_WEBHOOK_MODES = ("hook", "gov-hook", "workflow", "trigger", "webhook")  # these take no file


class Destination(Protocol):
    """What a courier needs to know of where it delivers."""

    label: str  # for the log
    max_characters: int
    takes_files: bool

    def send(self, message: Message) -> Failure | None:
        """None if the message was taken."""


class Service:
    """One URL. Nothing is connected to until a message is sent."""

    def __init__(self, address: Address) -> None:
        failures.listen()
        self.address = address
        self._plugin = self._new_plugin()
        self.name = str(self._plugin.service_name)
        self.label = f"{self.name} ({address.place})"
        self.max_characters = min(self._plugin.body_maxlen or _MAX_CHARACTERS, _MAX_CHARACTERS)
        is_webhook = getattr(self._plugin, "mode", None) in _WEBHOOK_MODES
        self.takes_files = bool(self._plugin.attachment_support) and not is_webhook

    def send(self, message: Message) -> Failure | None:
        """None if the service took it. It returns even if an answer never ends."""
        plugin = self._plugin
        outcome: queue.SimpleQueue[Failure | None] = queue.SimpleQueue()

        def try_to_send() -> None:
            outcome.put(failures.attempt(lambda: _notify(plugin, message)))

        threading.Thread(target=try_to_send, daemon=True).start()
        patience = _ANSWERS_A_MESSAGE * plugin.socket_read_timeout
        try:
            return outcome.get(timeout=patience)
        except queue.Empty:
            self._plugin = self._new_plugin()  # the old one is still busy
            return Failure(f"it had not finished after {patience:g} seconds")

    def _new_plugin(self) -> Any:
        url = self.address.url.get_secret_value()
        asset = apprise.AppriseAsset(
            app_id="rainbow-broker",
            app_desc="rainbow-broker",
            image_url_mask="",
            image_url_logo="",
            image_path_mask=False,
            http_redirects=False,  # a redirect can drop the message, and still end in "200 OK"
        )
        try:
            plugin = apprise.Apprise.instantiate(url, asset, suppress_exceptions=False)
        except Exception:  # its text may quote the URL
            plugin = None
        if plugin is None:
            hint = "; a plain webhook starts with jsons://" if url.startswith("http") else ""
            raise InputError(f"{self.address.place} is not a URL that apprise can send to{hint}")
        if not re.search("[?&]rto=", url):  # apprise's name for this setting
            plugin.socket_read_timeout = ANSWER_SECONDS
        return plugin


def _notify(plugin: Any, message: Message) -> bool:
    if isinstance(plugin, NotifyJSON):
        plugin.payload_extras["targets"] = message.targets
    file = message.file
    return plugin.notify(
        title=message.title,
        body=message.body,
        body_format=apprise.NotifyFormat.TEXT,
        attach=file and AttachMemory(file.content, file.name, file.media_type),
    )


class Terminal:
    """Prints each message."""

    label = "the terminal"
    max_characters = _MAX_CHARACTERS
    takes_files = False

    def send(self, message: Message) -> Failure | None:
        """It never fails."""
        print(f"{message.title}\n{message.body}\n", flush=True)
        return None
