"""What a law declares: spaces, fields, collections, parameters and relations."""

from localmath.frontend.descriptors.base import Descriptor
from localmath.frontend.descriptors.keyed import KeyedCollection
from localmath.frontend.descriptors.parameters import Parameter
from localmath.frontend.descriptors.spaces import Space
from localmath.frontend.descriptors.stores import Collection, Field, Store

__all__ = ["Collection", "Descriptor", "Field", "KeyedCollection", "Parameter", "Space", "Store"]
