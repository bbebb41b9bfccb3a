"""Put erased documents into a FAISS index, and search it with erased queries.

python examples/search_index.py ERASER_FOLDER DATA.csv "a query" "another query"

The folder is one made by `farm-hf erase --text`, and the table has a column `text`.
"""

import sys

import faiss
import pandas as pd
from sentence_transformers import SentenceTransformer

folder, data, *queries = sys.argv[1:]
model, texts = SentenceTransformer(folder), pd.read_csv(data)["text"].tolist()

# Both sides go through the eraser. At length 1, the inner product is the cosine.
documents = model.encode_document(texts, normalize_embeddings=True)
index = faiss.IndexFlatIP(documents.shape[1])
index.add(documents)
faiss.write_index(index, "erased.faiss")

scores, rows = index.search(
    model.encode_query(queries, normalize_embeddings=True), min(5, len(texts))
)
for query, its_scores, its_rows in zip(queries, scores, rows, strict=True):
    print(query)
    for score, row in zip(its_scores, its_rows, strict=True):
        print(f"  {score:.3f}  {texts[row]}")
