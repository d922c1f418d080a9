# Starts the command that `pip install .` in a clone of this repository installs.
startCommand:
  type: stdio
  configSchema:
    type: object
    properties:
      project:
        type: string
        description: The project's folder. By default, the working directory's.
  commandFunction: |-
    (config) => ({ command: "forkmind", args: ["mcp", ...(config.project ? ["--project", config.project] : [])] })
  exampleConfig: {}
