"""A LlamaIndex program that embeds the notes in `notes/`, and answers each question on standard input from them."""

import sys

from llama_index.core import Settings, SimpleDirectoryReader, VectorStoreIndex
from llama_index.embeddings.openai import OpenAIEmbedding
from llama_index.llms.openai import OpenAI

Settings.llm = OpenAI(model="gpt-4o")
Settings.embed_model = OpenAIEmbedding(model="text-embedding-3-small")

index = VectorStoreIndex.from_documents(SimpleDirectoryReader("notes").load_data())
engine = index.as_query_engine(similarity_top_k=1)
for question in sys.stdin:
    print("Answer:", engine.query(question.strip()))
