from jobferry.cli.main import main

main(prog_name="jobferry")
