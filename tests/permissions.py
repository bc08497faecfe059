import ctypes
import re
import stat
import sys


def is_private(path):
    """Whether only the owner and the computer's administrators may open a file."""
    if sys.platform != "win32":
        return stat.S_IMODE(path.stat().st_mode) == 0o600
    security, descriptor, text = ctypes.windll.advapi32, ctypes.create_string_buffer(4096), ctypes.c_wchar_p()
    assert security.GetFileSecurityW(str(path), 4, descriptor, len(descriptor), ctypes.byref(ctypes.c_ulong()))
    assert security.ConvertSecurityDescriptorToStringSecurityDescriptorW(descriptor, 1, 4, ctypes.byref(text), None)
    allowed = set(re.findall(r";([\w-]+)\)", text.value))
    return bool(allowed) and allowed.isdisjoint({"WD", "BU", "AU"})  # everyone, users, and those who have signed in
