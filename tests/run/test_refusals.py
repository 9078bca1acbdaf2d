"""Run All in a real kernel, which gets every cell at once as it does from JupyterLab."""

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

CELLS = [
    "from scorelab.run import start",
    'study_file = "equity_power_quick"\nsead = 1',
    'settings = start("equity_power", globals())',
    "simulation = power.simulation(settings)",
    "concluded = conclude(settings, simulation)",
]


def test_a_refusal_shows_in_the_last_cell_too(tmp_path):
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.start_kernel(cwd=tmp_path)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        shown = {client.execute(cell): [] for cell in CELLS}
        *_, last = shown
        while True:
            message = client.get_iopub_msg(timeout=120)
            cell, content = message["parent_header"].get("msg_id"), message["content"]
            if cell in shown:
                shown[cell] += content.get("traceback", [])
            if cell == last and content.get("execution_state") == "idle":
                break
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    refusal = ["unknown key 'sead'. Did you mean 'seed'?"]
    assert list(shown.values()) == [[], [], refusal, [], refusal]
