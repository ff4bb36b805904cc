"""The clients of S3, Google Cloud Storage and Azure: their settings, and their listings from an imitation of each."""

import base64
import hmac
import json
import os
import ssl
import subprocess
import time
from datetime import timedelta
from unittest import mock
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

import modelindex
import obstore
import pytest
from fleets import FIXTURES
from modelindex.storage import cloud
from modelindex.storage.cloud import retries
from modelindex.storage.objects import Buckets, ObjectFolder, StoreDownError
from servers import HOST, client_environment, imitation

MODEL = (FIXTURES / "torch/state_dict.pt").read_bytes()
TIME = "Fri, 01 Jan 2027 00:00:00 GMT"
ACCOUNT_KEY = base64.b64encode(b"made up").decode()
every_store = pytest.mark.parametrize("scheme", ["s3", "gs", "az"])


def refusal(status, code, headers=None):
    return status, f"<Error><Code>{code}</Code><Message>hidden</Message></Error>".encode(), headers or {}


class Store:
    """The bucket `models`, two objects a page. `guard(request)` may answer first, and `garble` changes second pages."""

    def __init__(self):
        self.objects = {f"net/{number}.pt": MODEL for number in range(5)}
        self.guard, self.garble, self.requests = lambda request: None, lambda page: page, []

    def __call__(self, request):
        self.requests.append(request)
        url = urlsplit(request.path)
        request.query, key = dict(parse_qsl(url.query)), unquote(url.path).removeprefix("/models/")
        if answer := self.guard(request):
            return answer
        if request.query.keys() & {"comp", "list-type"}:
            return 200, self.page(request.query).encode(), {}
        if request.command == "PUT":
            if key in self.objects and (
                request.headers["If-None-Match"] or request.headers["x-goog-if-generation-match"]
            ):
                return (
                    refusal(409, "BlobAlreadyExists") if "sig" in request.query else refusal(412, "PreconditionFailed")
                )
            self.objects[key] = request.body
            return 200, b"", {"ETag": '"1"'}
        if key not in self.objects:
            return refusal(404, "NoSuchKey")
        data, headers = self.objects[key], {"Last-Modified": TIME, "ETag": '"1"'}
        if not request.headers["Range"]:
            return 200, data, headers
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        return 206, data[first : last + 1], headers | {"Content-Range": f"bytes {first}-{last}/{len(data)}"}

    def page(self, query):
        start = int(query.get("marker") or query.get("continuation-token") or 0)
        keys = sorted(key for key in self.objects if key.startswith(query.get("prefix", "")))
        token = str(start + 2) if keys[start + 2 :] else ""
        sizes = {key: len(self.objects[key]) for key in keys[start : start + 2]}
        page = azure_page(sizes, token) if "comp" in query else s3_page(sizes, token)
        return self.garble(page) if start == 2 else page


def s3_page(sizes, token):
    entry = "<Contents><Key>{}</Key><Size>{}</Size><LastModified>2027-01-01T00:00:00.000Z</LastModified></Contents>"
    return (
        '<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/"><EncodingType>url</EncodingType>'
        + "".join(entry.format(quote_plus(key, "/"), size) for key, size in sizes.items())
        + f"<IsTruncated>{'true' if token else 'false'}</IsTruncated>"
        + (token and f"<NextContinuationToken>{token}</NextContinuationToken>")
        + "</ListBucketResult>"
    )


def azure_page(sizes, token):
    blobs = "".join(
        f'<Blob><Name Encoded="true">{quote(key)}</Name><Properties><Last-Modified>{TIME}</Last-Modified><Etag>1</Etag>'
        f"<Content-Length>{size}</Content-Length><Content-Type>a/b</Content-Type></Properties></Blob>"
        for key, size in sizes.items()
    )
    return f"\ufeff<EnumerationResults><Blobs>{blobs}</Blobs><NextMarker>{token}</NextMarker></EnumerationResults>"


@pytest.fixture(autouse=True)
def store(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0)
    store = Store()
    with imitation(store) as store.url:
        # The portal's connection string for a shared access signature names no account.
        signature = f"BlobEndpoint={store.url}/;SharedAccessSignature=sv=1&sig=hidden%2B%3D"
        others = {"AZURE_STORAGE_CONNECTION_STRING": signature, "STORAGE_EMULATOR_HOST": store.url}
        with mock.patch.dict(os.environ, client_environment(store.url) | others, clear=True):
            yield store


@every_store
def test_a_warehouse_in_each_store(store, scheme, tmp_path, sql):
    url, os.environ["MODELINDEX_CACHE"] = f"{scheme}://models/index", str(tmp_path / "writer")
    assert [modelindex.crawl(f"{scheme}://models/net", url, jobs=1).files_read for _ in range(2)] == [5, 0]
    os.environ["MODELINDEX_CACHE"] = str(tmp_path / "reader")
    assert sql("SELECT count(*) FROM artifacts", warehouse=url) == [(5,)]


@every_store
@pytest.mark.parametrize("answer", [(200, b"", {"ETag": '"1"'}), refusal(501, "NotImplemented")])
def test_a_store_that_ignores_or_rejects_conditional_puts_holds_no_warehouse(store, scheme, answer, tmp_path):
    os.environ["MODELINDEX_CACHE"] = str(tmp_path)
    store.guard = lambda request: request.command == "PUT" and answer
    with pytest.raises(modelindex.WarehouseError, match="no conditional puts"):
        modelindex.crawl(f"{scheme}://models/net", f"{scheme}://models/index")
    assert {unquote(urlsplit(it.path).path) for it in store.requests if it.command == "PUT"} == {"/models/index/lock"}


def without_token(page):
    for tag in ("NextContinuationToken", "NextMarker"):
        page = page.replace(f"<{tag}>4</{tag}>", "")
    return page


BAD_PAGES = {
    "error": lambda page: refusal(200, "InternalError")[1].decode(),
    "html": lambda page: "<html><body>Sign in</body></html>",
    "loose html": lambda page: "<!DOCTYPE html><p>Sign in<br>",
    "json": lambda page: "{}",
    "nothing": lambda page: "",
    "cut": lambda page: page[:-30],
    "no token": without_token,
    "no mark": lambda page: without_token(page).replace("<IsTruncated>true</IsTruncated>", ""),
    "loop": lambda page: page.replace(">4</Next", ">2</Next"),
    "miscounted": lambda page: page.replace("<IsTr", "<KeyCount>3</KeyCount><IsTr").replace("Blobs>", "Others>"),
    "other prefix": lambda page: page.replace("net/", "other/"),
    "no size": lambda page: page.replace(f">{len(MODEL)}<", "><"),
}


@every_store
@pytest.mark.parametrize("fault", BAD_PAGES)
def test_a_bad_page_is_asked_for_again_and_never_taken_for_the_last(store, scheme, fault):
    bucket, url = Buckets()[f"{scheme}://models"], f"{scheme}://models/net"
    store.garble = BAD_PAGES[fault]
    with pytest.raises(modelindex.UnreadableError, match="listing is faulty"):
        list(bucket.walk(url))
    folder = ObjectFolder(bucket, url)
    with pytest.raises(modelindex.UnreadableError, match="listing is faulty"):
        folder.names()
    assert folder.fault
    faults = [BAD_PAGES[fault]] * 2
    store.garble = lambda page: faults.pop()(page) if faults else page
    assert sum(map(len, bucket.walk(url))) == 5


@every_store
def test_a_bad_page_ends_a_crawl_with_nothing_committed(store, scheme, cli, sql):
    assert modelindex.crawl(f"{scheme}://models/net").ok == 5
    store.garble = BAD_PAGES["error"]
    message = cli("crawl", f"{scheme}://models/net", exit=2).stderr
    assert "InternalError" in message
    assert "hidden" not in message
    assert sql("SELECT (SELECT count(*) FROM artifacts), count(*) FROM crawls") == [(5, 1)]


@every_store
def test_an_odd_key_costs_that_key_and_folder_markers_are_no_files(store, scheme, sql):
    odd = ["a//m.pt", "a/../m.pt", "/m.pt", "bell\a.pt"]
    markers = ["empty.ckpt/", "run.ckpt", "run.ckpt_$folder$", "run.ckpt/deep.pt"]
    good = ["m.pt", "a b+c.pt", "run.ckpt.bak.pt", "run.ckpt/deep.pt/er/m.pt"]
    store.objects = dict.fromkeys(odd + good, MODEL) | dict.fromkeys([*markers, "empty.txt"], b"")
    store.objects["console.pt/"] = b"placeholder"
    done = modelindex.crawl(f"{scheme}://models")
    assert (done.ok, done.files) == (len(good), len(odd + good) + 1)
    unread = [finding for finding in modelindex.check().findings if "rename the object" in finding.message]
    assert len(unread) == len(odd)


def test_a_folder_with_an_empty_object_of_its_name_is_inspected_as_a_folder(store):
    store.objects = {"net": b""} | {
        f"net/{path.name}": path.read_bytes() for path in (FIXTURES / "paddle/mlp").iterdir()
    }
    assert modelindex.inspect("az://models/net").status == "ok"


def test_a_few_broken_objects_cost_themselves_and_a_broken_store_ends_the_crawl(store):
    store.objects = {f"{number}.pt": MODEL for number in range(40)}
    store.guard = lambda request: request.path.endswith(("0.pt", "1.pt", "2.pt")) and refusal(500, "InternalError")
    done = modelindex.crawl("s3://models")
    assert (done.ok, done.unreadable) == (28, 12)
    assert modelindex.crawl("s3://models").unreadable == 12
    store.guard = lambda request: request.path.endswith(".pt") and refusal(400, "ExpiredToken")
    with pytest.raises(modelindex.UnreadableError, match=r"gave up on s3://models.*expired"):
        modelindex.crawl("s3://models", full=True)


def test_a_store_that_was_given_up_on_is_asked_no_more(store, monkeypatch):
    monkeypatch.setattr(retries, "SECONDS", 0)
    store.guard, buckets = lambda request: refusal(500, "InternalError"), Buckets()
    for number in range(20):
        with pytest.raises(modelindex.UnreadableError) as raised:
            buckets.open(f"s3://models/{number}.pt")
    assert raised.type is StoreDownError
    assert len({request.path for request in store.requests}) == retries.FAILED_OBJECTS


@pytest.mark.parametrize(
    ("config", "variables", "url"),
    [
        ("endpoint_url = http://private.test", {}, "http://private.test/models"),
        ("services = own\n[services own]\ns3 =\n  endpoint_url = http://own.test/s3", {}, "http://own.test/s3/models"),
        ("endpoint_url = http://private.test\ns3 =\n  addressing_style = virtual", {}, "http://models.private.test"),
        ("endpoint_url = http://private.test", {"AWS_ENDPOINT_URL_S3": "http://near.test"}, "http://near.test/models"),
        ("", {"AWS_ENDPOINT": "http://near.test"}, "http://near.test/models"),
        ("region = eu-west-1", {"AWS_REGION": ""}, "https://models.s3.eu-west-1.amazonaws.com"),
        ("region = eu-west-1", {"AWS_REGION": "cn-north-1"}, "https://models.s3.cn-north-1.amazonaws.com.cn"),
        ("use_fips_endpoint = true", {}, "https://models.s3-fips.us-east-1.amazonaws.com"),
    ],
)
def test_a_profile_holds_beside_keys_in_the_environment(store, place, config, variables, url):
    """The URLs are only worked out: nothing is sent."""
    del os.environ["AWS_ENDPOINT_URL"]
    os.environ.update(variables, AWS_PROFILE="team")
    os.environ["AWS_CONFIG_FILE"] = str(place("config", f"[profile team]\n{config}\n".encode()))
    client = cloud.connect("s3://models")
    assert client.listing("", "", "")[0].replace("/?", "?").startswith(f"{url}?")
    assert obstore.sign(client.store, "GET", "m.pt", timedelta(minutes=1)).startswith(f"{url}/m.pt?")
    assert store.requests == []


@pytest.mark.parametrize(
    "answer",
    [
        refusal(301, "PermanentRedirect", {"x-amz-bucket-region": "eu-west-1"}),
        (400, b"<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region></Error>", {}),
    ],
)
def test_a_bucket_is_followed_to_its_region(store, answer):
    store.guard = lambda request: "/eu-west-1/s3/" not in request.headers["Authorization"] and answer
    assert modelindex.crawl("s3://models").ok == 5
    assert modelindex.inspect("s3://models/net/0.pt").status == "ok"


def test_keys_may_end_with_a_line_break(store):
    os.environ.update(AWS_ACCESS_KEY_ID="key\n", AWS_SESSION_TOKEN="token\n")
    assert modelindex.crawl("s3://models").ok == 5
    assert {request.headers["x-amz-security-token"] for request in store.requests} == {"token"}


def test_a_private_certificate_is_trusted_through_the_profile(store, tmp_path, place):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=store -addext subjectAltName=IP:{HOST} -addext"
    options = ["basicConstraints=CA:FALSE", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *request.split(), *options], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with imitation(store, tls) as os.environ["AWS_ENDPOINT_URL"]:
        for read in (modelindex.crawl, modelindex.inspect):
            with pytest.raises(modelindex.UnreadableError, match="TLS certificate is not trusted"):
                read("s3://models/net/0.pt")
        os.environ["AWS_CONFIG_FILE"] = str(place("config", f"[default]\nca_bundle = {certificate}\n".encode()))
        assert modelindex.crawl("s3://models").ok == 5


def test_a_shared_access_signature_is_sent_and_stays_out_of_errors(store, sql):
    refusals = {"/models/net/0.pt": (409, "BlobArchived"), "/models/net/1.pt": (403, "AuthorizationFailure")}
    store.guard = lambda request: (found := refusals.get(urlsplit(request.path).path)) and refusal(*found)
    done = modelindex.crawl("az://models")
    assert (done.ok, done.unreadable, done.skipped) == (3, 1, 1)
    assert {request.query["sig"] for request in store.requests} == {"hidden+="}
    assert sql("SELECT error FROM artifacts WHERE status = 'unreadable'") == [
        ("the store answers 403 AuthorizationFailure: check the credentials, and that they may list and read there",)
    ]


def test_an_account_key_signs_listings_as_obstore_does(store):
    def guard(request):
        standard = [request.headers[name] or "" for name in ("Date", "-", "If-Match", "-", "-", "Range")]
        own = sorted(f"{name.lower()}:{value}" for name, value in request.headers.items() if name.startswith("x-ms-"))
        query = [f"{name}:{value}" for name, value in sorted(request.query.items())]
        lines = [request.command, *[""] * 5, *standard, *own, f"/team{urlsplit(request.path).path}", *query]
        signature = base64.b64encode(hmac.digest(b"made up", "\n".join(lines).encode(), "sha256")).decode()
        return request.headers["Authorization"] != f"SharedKey team:{signature}" and refusal(403, "Denied")

    store.guard, store.objects = guard, {f"a b+é/{number}.pt": MODEL for number in range(3)}
    settings = f"AccountName=team;AccountKey={ACCOUNT_KEY};BlobEndpoint={store.url}"
    os.environ["AZURE_STORAGE_CONNECTION_STRING"] = settings
    assert cloud.connect("az://models").store.list("none").collect() == []
    assert modelindex.crawl("az://models/a b+é").ok == 3


def grant_tokens(store, token):
    def guard(request):
        if request.path.startswith("/token"):
            return 200, json.dumps({"access_token": "granted"} | token).encode(), {"Content-Type": "application/json"}
        return request.headers["Authorization"] != "Bearer granted" and refusal(401, "Unauthorized")

    store.guard = guard


def test_a_managed_identity_of_azure(store):
    grant_tokens(store, {"expires_on": int(time.time()) + 3600})
    os.environ.update(
        AZURE_STORAGE_CONNECTION_STRING=f"BlobEndpoint={store.url}",
        AZURE_TOKEN_CREDENTIALS="ManagedIdentityCredential",
        IDENTITY_ENDPOINT=f"{store.url}/token",
        IDENTITY_HEADER="made-up",
    )
    assert modelindex.crawl("az://models").ok == 5


def test_an_external_account_of_google(store, place):
    account = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/p",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{store.url}/token",
        "credential_source": {"file": str(place("token", b"hidden"))},
    }
    os.environ["GOOGLE_BASE_URL"] = os.environ.pop("STORAGE_EMULATOR_HOST")
    os.environ["GOOGLE_APPLICATION_CREDENTIALS"] = str(place("account.json", json.dumps(account).encode()))
    grant_tokens(store, {"expires_in": 3600})
    assert modelindex.crawl("gs://models").ok == 5
    assert b"subject_token=hidden" in store.requests[0].body
    store.guard = lambda request: (400, b'{"error": "invalid_grant", "error_description": "hidden"}', {})
    for read in (modelindex.crawl, modelindex.inspect):
        with pytest.raises(modelindex.UnreadableError, match=r"give no token: invalid_grant$"):
            read("gs://models/net/0.pt")


@pytest.mark.parametrize(
    ("scheme", "variables", "cause"),
    [
        ("s3", {"AWS_PROFILE": "missing"}, "no such profile"),
        ("s3", {"AWS_SECRET_ACCESS_KEY": ""}, "without its secret key"),
        ("s3", {"AWS_ACCESS_KEY_ID": ""}, "no AWS credentials"),
        ("s3", {"AWS_ENDPOINT_URL": "hidden"}, "the endpoint is no URL"),
        ("s3", {"AWS_CA_BUNDLE": "missing.pem"}, "missing.pem is missing"),
        ("gs", {"STORAGE_EMULATOR_HOST": "", "GOOGLE_APPLICATION_CREDENTIALS": "no.json"}, "no.json is missing"),
        ("gs", {"STORAGE_EMULATOR_HOST": "", "GOOGLE_SERVICE_ACCOUNT_KEY": "hidden"}, "holds no Google credentials"),
        ("az", {"AZURE_STORAGE_CONNECTION_STRING": "AccountKey=hidden"}, "no storage account"),
        ("az", {"AZURE_STORAGE_CONNECTION_STRING": "AccountName=team;AccountKey=hidden!"}, "not Base64"),
    ],
)
def test_a_wrong_setting_is_named_before_any_request(store, scheme, variables, cause):
    os.environ.update(variables)
    with pytest.raises(modelindex.UsageError, match=cause) as raised:
        cloud.connect(f"{scheme}://models")
    assert "hidden" not in str(raised.value)
    assert store.requests == []
