"""The `bedrock` dialect: Amazon Bedrock's Converse API."""

from forkmind.wire.bedrock import frames
from forkmind.wire.bedrock.edit import BedrockEditor
from forkmind.wire.bedrock.paths import BedrockPaths
from forkmind.wire.bedrock.read import BedrockReader
from forkmind.wire.bedrock.render import BedrockRenderer
from forkmind.wire.bedrock.settings import setting_path
from forkmind.wire.bedrock.slots import BedrockSlotFinder
from forkmind.wire.bedrock.stream import BedrockAssembler
from forkmind.wire.bedrock.translate import BedrockTranslator
from forkmind.wire.dialect import Dialect
from forkmind.wire.framing import Framing

AWS_SDK_HEADER = "amz-sdk-request"  # Each of AWS's SDKs sends it.


def _key_headers(key: str | None, base_url: str, path: str) -> list[tuple[str, str]]:
    return [("authorization", f"Bearer {key}")] if key else []


BEDROCK = Dialect(
    name="bedrock",
    paths=BedrockPaths(),
    default_provider="bedrock",
    history_field="messages",
    system_field="system",
    model_field=None,
    tools_field="toolConfig",
    reader=BedrockReader(),
    assembler=BedrockAssembler,
    renderer=BedrockRenderer(),
    editor=BedrockEditor(),
    translator=BedrockTranslator(),
    key_headers=_key_headers,
    takes_aws_signature=True,
    framing=Framing(content_type=frames.CONTENT_TYPE, parser=frames.FrameParser, frame=frames.encode_frame),
    setting_path=setting_path,
    slot_finder=BedrockSlotFinder(),
    volatile_fields=("requestMetadata",),
)
