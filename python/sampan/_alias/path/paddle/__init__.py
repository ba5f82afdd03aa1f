"""Found in place of Paddle while the alias is on. Importing it puts sampan itself under this name."""

from sampan._alias.finder import install

install()
