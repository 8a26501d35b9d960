"""A move of one's own: write an element in place, and put the old one back after the last read.

insitu bufferize examples/read_then_undone.mlir --plugin examples/undo_move.py
"""

from insitu.plugin import Offer


def undo(site):
    """The rules refuse the offer where the old and the new tensor are needed at once."""
    if site.op.name != "tensor.insert":
        return
    new, _, *indices = site.op.operands

    def save(b, buffer):
        return [b.value("memref.load", [buffer, *indices], new.type)]

    def restore(b, buffer, saved):
        b.op("memref.store", [*saved, buffer, *indices])

    readers = site.users(site.value)
    yield Offer(
        parent=site.destination,
        save=save,
        restore=restore,
        until=readers[-1] if readers else site.op,
        moved=2 * site.element_bytes,
    )


def register(plugin):
    plugin.move("undo", undo)
