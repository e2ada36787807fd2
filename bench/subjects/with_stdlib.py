"""The standard library's `queue.Queue`, the yardstick for kubeloop's work queue."""

from queue import Queue

from .protocol import Reply, Subject, repeat, serve


class Stdlib(Subject):
    def queue(self, keys: int, seconds: float, metrics: bool) -> Reply:
        del metrics  # it has none: both of kubeloop's queues are held against the same loop
        queue: Queue[str] = Queue()
        names = [f"team/object-{number}" for number in range(keys)]

        def one_round() -> tuple[int, int]:
            checksum = 0
            for name in names:
                queue.put(name)
                checksum += len(queue.get())
                queue.task_done()
            return len(names) - queue.qsize(), checksum

        return repeat(seconds, one_round)


if __name__ == "__main__":
    serve(Stdlib())
