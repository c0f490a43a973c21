name: zprof check
description: Runs two builds in pairs, and fails if the new one is slower. It needs zprof on the PATH, and builds nothing.
inputs:
  baseline:
    description: The shell command that runs the old build
    required: true
  current:
    description: The shell command that runs the new build
    required: true
  threshold:
    description: The slowdown that is tolerated, in percent
    default: ""
  runs:
    description: The most pairs to run
    default: ""
  budget:
    description: A budget file
    default: ""
  junit:
    description: Where to write the result as JUnit XML
    default: ""
  flags:
    description: Further flags of zprof check, such as --share-core
    default: ""
outputs:
  status:
    description: 0 if it passed, 1 if it regressed, and 2 if there is no answer
    value: ${{ steps.check.outputs.status }}
runs:
  using: composite
  steps:
    - id: check
      shell: bash
      run: '"$GITHUB_ACTION_PATH/check.sh"'
      env:
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_CURRENT: ${{ inputs.current }}
        INPUT_THRESHOLD: ${{ inputs.threshold }}
        INPUT_RUNS: ${{ inputs.runs }}
        INPUT_BUDGET: ${{ inputs.budget }}
        INPUT_JUNIT: ${{ inputs.junit }}
        INPUT_FLAGS: ${{ inputs.flags }}
