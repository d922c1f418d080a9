"""OpenTelemetry traces as a source of history, in the GenAI and the OpenInference conventions."""
