"""What the driver spends on a million objects, apart from requests and rows: `python bench/driver.py`."""

import resource
import time

from modelindex._native import Listing, Plan, Reader, Source

OBJECTS, PAGE, ROOT = 1_000_000, 1000, "s3://bucket/models"


def plan(crawl_id, ledger):
    listing = Listing([ROOT], {})
    for page in range(OBJECTS // PAGE):
        urls = (f"{ROOT}/team-{page % 50}/experiment-{page:06}/checkpoint-{number:06}.pt" for number in range(PAGE))
        listing.add_objects(ROOT, [(url, 1 << 30, 0, "etag") for url in urls])
    return Plan(crawl_id, ledger, listing, full=False, allow_removal=False, readers={})


class Store:
    """Answers every request with one tiny pickle."""

    def open(self, path):
        return Source(b"\x80\x02].")


def main():
    first, reader = plan(1, None), Reader(1)
    for order in first.take_shards(2048):
        first.record(reader.index(order, Store(), lambda tables: None))
    ledger = first.finish()[1]
    started = time.process_time()
    second = plan(2, ledger)
    assert second.files_to_read == 0
    second.finish()
    print(f"An unchanged crawl: {time.process_time() - started:.1f} s of CPU. The ledger: {len(ledger) / 1e6:.0f} MB.")
    print(f"Peak memory of both crawls: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB.")


if __name__ == "__main__":
    main()
