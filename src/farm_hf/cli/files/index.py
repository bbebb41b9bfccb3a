"""A command's encoded rows as a search index."""

from dataclasses import replace

import numpy as np

from ...errors import InputError
from ...search.index import Index, QueryVectors
from .encoding import Encoded
from .searching import SearchFiles


def index_of(search: SearchFiles, encoded: Encoded, seed: int, kept: bool = False) -> Index:
    """The index of `encoded` rows. If a label is `kept`, only `--queries` make search a job."""
    data, encoder, queries = encoded.data, encoded.encoder, search.queries
    assert data.inputs is not None
    if encoder and search.similarity:
        # Kept in the model, so that one which is saved with an eraser ranks as the report does.
        encoder.model.similarity_fn_name = search.similarity
    index = Index(
        data.inputs,
        attributes=data.attributes,
        similarity=encoder.model.similarity_fn_name if encoder else search.similarity or "cosine",
        seed=seed,
        twins=encoded.twins,
        texts=None if kept and queries is None else encoded.texts,
        encode_queries=(lambda texts: encoder(texts, "query").vectors) if encoder else None,
    )
    if queries is None:
        return index
    vectors = encoder(queries.texts or [], "query").vectors if encoder else queries.vectors
    assert vectors is not None
    if vectors.shape[1] != data.inputs.shape[1]:
        raise InputError(
            f"The queries are {vectors.shape[1]} wide and the documents {data.inputs.shape[1]}. "
            "Use one encoder for both."
        )
    ids = np.array(queries.ids.names, dtype=object)
    return replace(index, queries=QueryVectors(vectors, search.judgements, ids))
