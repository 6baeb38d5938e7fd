"""The WebHDFS transport, over the web port of a NameNode or a Router."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, NamedTuple
from urllib.parse import quote, unquote

from connectors.config import endpoints
from connectors.config.reader import SiteConf
from connectors.hdfs.transport import WEBHDFS_ENABLED_KEY, FileStatus
from connectors.http.client import WebService
from connectors.http.errors import NotFoundError, RefusedError
from connectors.http.json_values import JsonObject, get_object, get_objects, parse_int, parse_string
from simulator.errors import ClusterError

_API_PATH = "/webhdfs/v1"

Page = tuple[list[JsonObject], bool]  # some of a directory's entries, and whether more follow


class _PathEncoding(NamedTuple):
    """The servers for which the path of a GET is URL-encoded twice.

    The NameNodes and DataNodes of Hadoop 3.1.0 to 3.1.2 and 3.2.0 decode it twice (HDFS-14423).
    That changes `%` and `+`, which the names of most history files contain.
    """

    name_node: bool
    data_node: bool

    def encode_request_path(self, path: str) -> str:
        """Return the path for WebService, which encodes it once more."""
        return _API_PATH + (quote(path) if self.name_node else path)

    def encode_redirect_path(self, url_path: str) -> str:
        return quote(quote(unquote(url_path))) if self.data_node else url_path


_PATH_ENCODINGS = (
    _PathEncoding(name_node=False, data_node=False),
    _PathEncoding(name_node=True, data_node=True),
    _PathEncoding(name_node=True, data_node=False),  # during a rolling upgrade
)


class WebHdfs:
    def __init__(self, site: SiteConf) -> None:
        endpoint = endpoints.get_name_node_endpoint(site)
        self._service = WebService(*endpoint)
        self._address_key = endpoint.setting
        self._supports_paging = True
        self._path_encoding = _PATH_ENCODINGS[0]  # the last one that worked

    def get_home_directory(self) -> str:
        with self._explain_missing_api():
            reply = self._service.get_json(f"{_API_PATH}/", {"op": "GETHOMEDIRECTORY"})
        home = parse_string(reply.get("Path"))
        if not home.startswith("/"):
            raise self._build_reply_error("no home directory")
        return home

    def list(self, path: str) -> Iterator[FileStatus]:
        for status in self._list_statuses(path):
            yield FileStatus(
                path=f"{path.rstrip('/')}/{parse_string(status.get('pathSuffix'))}".rstrip("/"),
                is_directory=status.get("type") == "DIRECTORY",
                size=parse_int(status.get("length")),
                modified_ms=parse_int(status.get("modificationTime")),
                owner=parse_string(status.get("owner")),
            )

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:

            def open_stream(encoding: _PathEncoding) -> IO[bytes]:
                stream = self._service.stream(
                    encoding.encode_request_path(path),
                    {"op": "OPEN"},
                    encoding.encode_redirect_path,
                )
                return stack.enter_context(stream)

            yield self._try_path_encodings(path, open_stream)

    def mkdir(self, path: str, mode: int) -> None:
        query = {"op": "MKDIRS", "permission": f"{mode:o}"}
        with self._explain_missing_api():
            self._service.send("PUT", _API_PATH + path, query)

    def delete(self, path: str) -> None:
        with self._explain_missing_api():
            self._service.send("DELETE", _API_PATH + path, {"op": "DELETE", "recursive": "true"})

    def _list_statuses(self, path: str) -> Iterator[JsonObject]:
        statuses, has_more = self._fetch_page(path)
        yield from statuses
        while has_more:
            start_after = _get_last_name(statuses)
            statuses, has_more = self._fetch_page(path, startAfter=start_after)
            if has_more and _get_last_name(statuses) <= start_after:
                raise self._build_reply_error(f"a listing of {path} that never ends")
            yield from statuses

    def _fetch_page(self, path: str, **query: str) -> Page:
        def fetch_listing(encoding: _PathEncoding) -> JsonObject:
            url_path = encoding.encode_request_path(path)
            if self._supports_paging:
                try:
                    return self._service.get_json(url_path, {"op": "LISTSTATUS_BATCH", **query})
                except RefusedError as error:
                    if error.status != 400 or query:
                        raise
            reply = self._service.get_json(url_path, {"op": "LISTSTATUS"})
            self._supports_paging = False  # before Hadoop 2.9
            return reply

        with self._explain_missing_api():
            reply = self._try_path_encodings(path, fetch_listing)
        listing = get_object(reply, "DirectoryListing")
        page = get_object(listing, "partialListing") or reply
        if "FileStatuses" not in page:
            raise self._build_reply_error(f"no listing of {path}")
        has_more = bool(parse_int(listing.get("remainingEntries")))
        return get_objects(page, "FileStatuses", "FileStatus"), has_more

    def _try_path_encodings[T](self, path: str, request: Callable[[_PathEncoding], T]) -> T:
        """Return the result of `request` with the first encoding that the cluster accepts."""
        if "%" not in path and "+" not in path:
            return request(_PATH_ENCODINGS[0])
        errors: list[RefusedError] = []
        for encoding in dict.fromkeys((self._path_encoding, *_PATH_ENCODINGS)):
            try:
                result = request(encoding)
            except RefusedError as error:
                errors.append(error)
            else:
                self._path_encoding = encoding
                return result
        # A wrongly decoded path is missing (404) or invalid (400). Any other error is the real one.
        raise min(errors, key=lambda error: {404: 1, 400: 2}.get(error.status, 0))

    def _build_reply_error(self, description: str) -> ClusterError:
        return ClusterError(f"the NameNode sent {description}", f"Check {self._address_key}")

    @contextmanager
    def _explain_missing_api(self) -> Iterator[None]:
        """Convert a 404 that does not come from WebHDFS to an error that says so."""
        try:
            yield
        except RefusedError as error:
            if error.status != 404 or isinstance(error, NotFoundError):
                raise
            raise ClusterError(
                f"the NameNode serves no WebHDFS at {self._address_key}",
                f"If it is disabled, set {WEBHDFS_ENABLED_KEY} to false in your "
                "hdfs-site.xml too, and "
                "install pydoop (see docs/history.md)",
            ) from None


def _get_last_name(statuses: list[JsonObject]) -> str:
    return parse_string(statuses[-1].get("pathSuffix")) if statuses else ""
