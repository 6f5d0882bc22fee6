"""A fuzzer of derivatives: jvp against differences, vjp against jvp, and the bits across backends."""
