"""A program that sends one notification. Apprise stays out of the runner: it is large, and it can hang.

It reads `{"urls": [...], "title": ..., "body": ...}` on stdin, where other users cannot see the URLs, and prints the
position of each URL that failed. Without a body it only checks their form.
"""

import json
import sys


def main() -> None:
    import apprise

    request = json.load(sys.stdin)
    for position, url in enumerate(request["urls"], 1):
        service = apprise.Apprise()
        worked = service.add(url)
        if worked and "body" in request:
            text = apprise.NotifyFormat.TEXT  # Apprise escapes it for services that read HTML.
            worked = bool(service.notify(title=request["title"], body=request["body"], body_format=text))
        if not worked:
            print(position, flush=True)


if __name__ == "__main__":
    main()
