"""Which files and folders the quick selection leaves out. Single tests are marked `slow` where they stand."""

_SLOW = (
    # These probe twins, or compile the cache model.
    "engine/probes/",
    "engine/run/",
    "engine/simulator/",
    "engine/traffic/",
    "engine/devices/test_device_contract.py",
    "engine/devices/test_limits.py",
    "engine/measure/test_guard.py",
    "engine/measure/test_policy_fit.py",
    "atlas_data/accel_sim/export/test_accel_sim_2_and_overlay.py",
    "examples/",
    # These compile kernels.
    "engine/devices/test_audit.py",
    "engine/devices/test_constant_code.py",
    "engine/workloads/",
    "engine/tracing/",
    # These draw, or start processes.
    "app/cli/",
    "app/views/",
    "app/window/",
    "test_manual.py",
    "test_packaging.py",
    "test_released_programs.py",
)
_EXCEPT = (
    "app/cli/test_bad_paths_and_interrupts.py",
    "app/cli/test_devices_show_export.py",
    "app/cli/test_locate.py",
    "app/cli/test_other_systems.py",
    "app/cli/test_reference_page.py",
    "app/views/test_views.py",
    "engine/probes/l2/slices/test_hash_fit.py",
    "engine/probes/topology/test_slice_order.py",
    "engine/simulator/study/test_manifest.py",
    "engine/simulator/test_scheduling.py",
)


def is_slow(test: str) -> bool:
    """Takes a test's ID, such as `tests/app/cli/test_probe.py::test_it`."""
    path = test.removeprefix("tests/")
    return path.startswith(_SLOW) and not path.startswith(_EXCEPT)
