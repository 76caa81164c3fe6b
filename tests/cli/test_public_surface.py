"""Programs written against a release must keep working: these lists may grow, and never shrink."""

import inspect
import re

import pytest

import wavegauge
import wavegauge_sampler
import wavegauge_viewer
from wavegauge_cli.main import trace2perfetto

# Arguments before the * may be given by position.
FUNCTIONS = {
    wavegauge: {
        "breakdown": "trace * by kernel dispatch time_range step rank scheduler jobs on_progress",
        "compare": "a b * threshold occupancy_threshold kernel dispatch time_range step rank",
        "compiled_occupancy": "path * gpu kernel workgroup_size dynamic_lds_bytes",
        "convert": "trace folder * time_range keep_private",
        "hotspots": "trace * kernel dispatch time_range step rank wave",
        "counters": "trace * per kernel dispatch time_range step rank metrics_file",
        "explain": "trace * kernel dispatch time_range step rank",
        "gaps": "trace * kernel dispatch time_range step rank",
        "info": "trace * kernel dispatch time_range step rank files",
        "load": "path * on_progress",
        "occupancy": "gpu * workgroup_size vgprs agprs sgprs lds_bytes wave_size cu_mode",
        "occupancy_over_time": "trace * device steps kernel dispatch time_range step rank",
        "table": "trace name * kernel dispatch time_range step rank",
        "override": "trace * gpu registers trust_registers",
        "packets": "trace *",
        "to_perfetto": "trace path * waves time_range gzip",
    },
    wavegauge_sampler: {
        "plan": "gpu names * spi_slots metrics_file",
        "record": "folder * samples sample_every_ns",
        "simulate": "scenario * like changes kernel dispatch",
    },
    wavegauge_viewer: {
        "report": "trace path * title notes view keep_private",
        "shot": "trace path * view time_range dispatch kernel step rank traced whole full_range keep_private "
        "lanes cus counters overlay "
        "metrics_file colour_by statistic time_unit causes squeeze_idle theme title size scale",
    },
}
CORRECTIONS = "--gpu --registers --trust-registers"
FOCUS = "--kernel --dispatch --range --step --rank"
FLAGS = {
    "view": f"--view --metrics {CORRECTIONS}",
    "demo": "--list --copy --output",
    "info": f"--files --json {FOCUS}",
    "explain": f"--all --json --csv {FOCUS} {CORRECTIONS}",
    "breakdown": f"--by --all --jobs --scheduler --json --csv {FOCUS}",
    "gaps": f"--json --csv {FOCUS}",
    "hotspots": f"--all --wave --json --csv {FOCUS}",
    "compare": f"--threshold --occupancy-threshold --all --json --csv {FOCUS} {CORRECTIONS}",
    "occupancy": "--gpu --workgroup-size --vgprs --agprs --sgprs --lds-bytes --wave-size --cu-mode "
    "--kernel --list --json --csv",
    "counters": f"--per --kernel --dispatch --range --metrics --json --csv {CORRECTIONS}",
    "packets": "--json --csv",
    "plan": "--gpu --output --spi-slots --metrics --json --csv",
    "simulate": f"--like --list --output --set --kernel --dispatch --json --csv {CORRECTIONS}",
    "record": "--launch --sample-cycles --vendor --delay --duration --sample-every --cupti "
    "--output --preset --counters --kernel --gpu --rocprofv3 --rocm-version --dry-run "
    "--probe-header",
    "convert": "--output --range --keep-private",
    "shot": "--output --view --range --dispatch --kernel --step --rank --traced --whole --full-range "
    "--keep-private "
    "--lanes --cu --counter --overlay "
    "--metrics --causes --squeeze-idle --colour-by --color-by --statistic --time-unit "
    f"--theme --title --size --scale {CORRECTIONS}",
    "report": f"--output --title --note --view --keep-private {CORRECTIONS}",
    "trace2perfetto": f"--output --waves --no-waves --range --gzip --json {CORRECTIONS}",
}


@pytest.mark.parametrize("module", FUNCTIONS, ids=lambda module: module.__name__)
def test_functions_keep_their_arguments(module):
    assert set(module.__all__) - {"Trace", "WavegaugeError"} == FUNCTIONS[module].keys()
    for name, promised in FUNCTIONS[module].items():
        positional, keywords = (part.split() for part in promised.split("*"))
        parameters = inspect.signature(getattr(module, name)).parameters
        assert list(parameters)[: len(positional)] == positional
        assert set(keywords) <= parameters.keys()


@pytest.mark.parametrize("command", FLAGS)
def test_commands_keep_their_flags(cli, capsys, command):
    if command == "trace2perfetto":
        trace2perfetto(["--help"])
        text = capsys.readouterr().out
    else:
        text = cli(command, "--help").out
    assert set(FLAGS[command].split()) <= set(re.findall(r"--[a-z0-9-]+", text))
