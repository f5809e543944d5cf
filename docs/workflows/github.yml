# Save as .github/workflows/poolproof.yml.
name: poolproof
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
env:
  # Where poolproof comes from: a git URL at a tag, or a wheel.
  POOLPROOF: git+https://git.example.com/poolproof.git

jobs:
  chaos:
    runs-on: ubuntu-latest # has Docker, so PostgreSQL and Toxiproxy run in containers
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: pip install -r requirements.txt # your service's own dependencies
      - run: pipx install "$POOLPROOF"
      # Only the merged report goes to the job summary.
      - run: GITHUB_STEP_SUMMARY='' poolproof run --shard "$SHARD"
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: reports/report.json
          overwrite: true

  report:
    needs: chaos
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - run: pipx install "$POOLPROOF"
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - run: poolproof report shards/* --out reports
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: poolproof
          path: reports
          overwrite: true
