"""The networks of Yang, Fasching and Tresp: three encoders and two decoders."""
