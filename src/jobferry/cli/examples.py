"""What each command's help ends with."""

EXAMPLES = {
    "run": """
        jobferry run -- python -c 'print(6 * 7)'
        jobferry run --gpus 1 --time 2h --input train.py --output model.pt -- python train.py""",
    "submit": """
        jobferry submit job.toml
        jobferry submit --each seed=1..500 --time 20m --input fit.py -- python fit.py {seed}
        jobferry submit --cluster north my_sbatch_script.sh""",
    "plan": """
        jobferry plan --cpus 64 --time 12h -- ./solve
        jobferry plan --explain job.toml""",
    "check": """
        jobferry check job.toml
        jobferry check --json --table samples.csv -- align {sample}""",
    "status": """
        jobferry status
        jobferry status 7 --watch
        jobferry status 7.42 --json""",
    "wait": """
        jobferry wait 7 && jobferry fetch 7
        jobferry wait --timeout 10m""",
    "logs": """
        jobferry logs 7.42 --follow
        jobferry logs 7 --stderr""",
    "fetch": """
        jobferry fetch 7
        jobferry fetch 7 --only '*.json' --to results""",
    "cancel": """
        jobferry cancel 7
        jobferry cancel 7.41 7.42""",
    "retry": """
        jobferry retry 7
        jobferry retry 7 --time 4h --memory 16G""",
    "clean": """
        jobferry fetch 7 && jobferry clean 7""",
    "clusters": """
        jobferry clusters
        jobferry clusters test north""",
    "clusters add": """
        jobferry clusters add north
        jobferry clusters add south --ssh me@login.south.example --account proj42
        jobferry clusters add campus --here""",
    "replicas": """
        jobferry replicas add genome north:/data/hg38
        jobferry run --input rc:genome -- ls genome/""",
    "completion": """
        eval "$(jobferry completion bash)"     # in ~/.bashrc; likewise for zsh
        jobferry completion fish >~/.config/fish/completions/jobferry.fish""",
}


def epilog(path: str) -> str | None:
    lines = [f"  {line.strip()}" for line in EXAMPLES.get(path, "").strip().splitlines()]
    return "\n".join(["\b", "Examples:", *lines]) if lines else None
