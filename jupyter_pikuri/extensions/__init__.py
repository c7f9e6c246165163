"""The optional parts of an agent, each built on the public `Configurator`."""
