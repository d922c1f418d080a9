# Tests the pinned suite on two models for each pull request. Copy it to .github/workflows/ in your project.
name: Agent
on: pull_request
permissions:
  contents: read

jobs:
  orders:
    runs-on: ubuntu-latest
    env:
      OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      CURRENT_MODEL: careful
      CANDIDATE_MODEL: eager
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: { python-version: "3.12" }
      - run: pip install -r requirements.txt  # which names ForkMind by its git URL or wheel
      - name: Test the scenarios
        shell: bash
        run: |
          # A patch that changes nothing is an error, so there is one only if the template has changed.
          change=()
          cmp -s template-pinned.txt template.txt || change=(--patch template-pinned.txt template.txt)
          forkmind test orders "${change[@]}" --model "$CURRENT_MODEL" --model "$CANDIDATE_MODEL" \
            --max-calls 300 --junit reports/orders.xml --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: always()
        with: { name: reports, path: reports }
