"""Which events pass for the controller's own doing."""

from background_support import SECRET
from builders import manifest

from kubeloop import Object
from kubeloop.controllers.kyverno.background.own_writes import OwnWrites


def test_a_deletion_that_a_new_list_reveals_is_not_ours_because_the_last_write_was():
    own, obj = OwnWrites(), Object(manifest(SECRET, "team/a"))
    obj["metadata"].update(uid="u", resourceVersion="7")
    own.write(SECRET, obj.key, lambda: obj)
    assert own.caused(obj)
    obj.final_state_unknown = True
    assert not own.caused(obj, deleted=True)
    own.delete(obj, lambda: None)
    assert own.caused(obj, deleted=True)
