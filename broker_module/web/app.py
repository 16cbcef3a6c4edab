"""The page's addresses. Every one of them only reads."""

# No postponed annotations: FastAPI reads them.
import re
from collections import Counter
from collections.abc import Awaitable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Callable, Optional

import orjson
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from broker_module.errors import InputError, RainbowError
from broker_module.targets.exports import FORMATS
from broker_module.targets.request import complaint
from broker_module.version import __version__
from broker_module.web import answers
from broker_module.web.downloads import photometry_csv
from broker_module.web.queries import (
    MAX_ADDRESS_BYTES,
    MAX_NAMES,
    MAX_PARAMETERS,
    ExportQuery,
    ListQuery,
    SourceQuery,
    StatusQuery,
)
from broker_module.web.reader import StoreReader, UnknownSourceError
from broker_module.web.refit import refit
from broker_module.web.vocabulary import vocabulary

_STATIC = Path(__file__).with_name("static")
_HEADERS = {
    # Plotly writes its own styles, and saves pictures through blobs.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_FILE_NAMES = {
    "csv": "targets-{}.csv",
    "spreadsheet": "sheet-{}.csv",
    "starlist": "starlist-{}.txt",
    "tom": "tom-{}.csv",
}
_A_FILE: dict[Any, Any] = {200: {"content": {"text/csv": {}, "text/plain": {}}}}


def make_app(reader: StoreReader, hosts: Optional[Sequence[str]] = None) -> FastAPI:
    """The page and its API. Given `hosts`, it answers only to those names."""
    app = FastAPI(
        title="rainbow-broker",
        summary="A night's targets, with their forecasts",
        version=__version__,
        openapi_url="/api/openapi.json",
        docs_url=None,  # FastAPI's viewers come from another host
        redoc_url=None,
        responses={"4XX": {"model": answers.Problem}},
    )

    @app.get("/api/targets", response_model=answers.TargetList)
    def targets(query: Annotated[ListQuery, Query()]) -> Response:
        """The list for a site and night."""
        return _json(reader.targets(query))

    @app.get("/api/export", response_class=Response, responses=_A_FILE)
    def export(query: Annotated[ExportQuery, Query()], request: Request) -> Response:
        """The same list as a file: all of it, unless `limit` asks for a part."""
        found = reader.targets(query)
        if found["count"] > query.offset + query.limit and "limit" not in request.query_params:
            raise InputError(f"the list has {found['count']:,} rows: give `limit` and `offset`")
        name = _FILE_NAMES[query.format].format(found["evening"])
        return _download(FORMATS[query.format](found["targets"]), name)

    @app.get("/api/source", response_model=answers.Source)
    def source(query: Annotated[SourceQuery, Query()]) -> Response:
        """One source: its packet, model, past forecasts and cutouts."""
        return _json(reader.source(query))

    @app.get("/api/photometry", response_class=Response, responses=_A_FILE)
    def photometry(query: Annotated[SourceQuery, Query()]) -> Response:
        """A source's light curve as CSV, from which `rainbow-broker fit` gives the same numbers."""
        packet = reader.packet(query)
        mark = "-private" if packet["public"] is False else ""
        text = photometry_csv(packet, refit(packet)["set_aside"])
        return _download(text, f"{packet['object_id']}{mark}.csv")

    @app.get("/api/status", response_model=answers.Status)
    def status(query: Annotated[StatusQuery, Query()]) -> Response:
        """What the store holds, and how its stream is doing."""
        return _json(reader.status(query))

    @app.get("/api/vocabulary", response_model=answers.Vocabulary)
    def words() -> Response:
        """The classes, surveys and bands, with their labels and colours."""
        return _json(vocabulary().model_dump())

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return FileResponse(_STATIC / "index.html")

    @app.get("/plotly.js", include_in_schema=False)
    def plotly() -> Response:
        return FileResponse(plotly_script(), headers={"Cache-Control": "max-age=86400"})

    @app.exception_handler(RequestValidationError)
    def bad_parameter(_: Request, error: RequestValidationError) -> Response:
        return JSONResponse({"detail": complaint(error.errors()[0])}, 400)

    @app.exception_handler(RainbowError)
    def refusal(_: Request, error: RainbowError) -> Response:
        code = 404 if isinstance(error, UnknownSourceError) else 503
        return JSONResponse({"detail": str(error)}, 400 if isinstance(error, InputError) else code)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        # Before they are parsed, which takes a time that grows with the square of their number.
        if excess := _oversized(request.scope["query_string"]):
            return JSONResponse({"detail": excess}, 400)
        # Any site on the web can point a name of its own at loopback, and read what answers to it.
        if hosts is not None and request.url.hostname not in hosts:
            detail = "this server does not answer to that name: start it with --allow-host NAME"
            return JSONResponse({"detail": detail}, 400)
        response = await answer(request)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    app.mount("/static", StaticFiles(directory=_STATIC))
    return app


def plotly_script() -> Path:
    """plotly.js, as its Python package ships it."""
    package = find_spec("plotly")
    if package is None or package.origin is None:
        raise ImportError("No module named 'plotly'", name="plotly")
    return Path(package.origin).with_name("package_data") / "plotly.min.js"


def _oversized(query: bytes) -> Optional[str]:
    if len(query) > MAX_ADDRESS_BYTES:
        return f"the address is too long: give at most {MAX_ADDRESS_BYTES:,} characters"
    parameters = query.split(b"&")
    names = Counter(parameter.partition(b"=")[0] for parameter in parameters)
    if len(parameters) > MAX_PARAMETERS or len(names) > MAX_NAMES:
        commonest = names.most_common(1)[0][0].decode(errors="replace")
        return f"too many parameters, such as {commonest!r:.40}: /api/openapi.json has limits"
    return None


def _json(content: Any) -> Response:
    text = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_UTC_Z)
    return Response(text, media_type="application/json")


def _download(text: str, name: str) -> Response:
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", name)
    kind = "text/csv" if name.endswith(".csv") else "text/plain"
    return Response(text, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, kind)
