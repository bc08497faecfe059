"""Keeping a file from a computer's other users."""

import ctypes
import sys
from pathlib import Path

if sys.platform == "win32":
    # Nothing from the folder; everything for the system, administrators and the owner, as in `tempfile.mkdtemp`.
    _ACCESS_LIST = "D:P(A;;FA;;;SY)(A;;FA;;;BA)(A;;FA;;;OW)"
    _DACL_SECURITY_INFORMATION = 4
    _NO_ACCESS_LISTS = (1, 50)  # the errors of a file system without them, such as a memory stick's
    _security, _descriptor = ctypes.WinDLL("advapi32", use_last_error=True), ctypes.c_void_p()
    _security.ConvertStringSecurityDescriptorToSecurityDescriptorW(_ACCESS_LIST, 1, ctypes.byref(_descriptor), None)

    def make_private(path: Path) -> None:
        is_set = _security.SetFileSecurityW(str(path), _DACL_SECURITY_INFORMATION, _descriptor)
        if not is_set and (error := ctypes.get_last_error()) not in _NO_ACCESS_LISTS:
            raise ctypes.WinError(error)

else:

    def make_private(path: Path) -> None:
        path.chmod(0o600)
