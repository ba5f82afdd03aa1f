"""MovieLens 1M."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.dataset.common import Published, choose, named_members, parsing
from sampan.io import Dataset
from sampan.text.datasets._vocabulary import id_arrays, numbered
from sampan.utils.archive import PathLike

_ARCHIVE = Published(
    "sentiment", "https://dataset.bj.bcebos.com/movielens%2Fml-1m.zip", "c4d9eecfca2ab87c1945afe126590906"
)

age_table = [1, 18, 25, 35, 45, 50, 56]


class MovieInfo:
    """A row of movies.dat, with the year taken off the title."""

    def __init__(self, index: int | str, categories: list[str], title: str) -> None:
        self.index, self.categories, self.title = int(index), categories, title

    def value(self, categories_dict: dict[str, int], movie_title_dict: dict[str, int]) -> list[list[int]]:
        """The ids of the movie, of its genres and of its title's words."""
        words = [movie_title_dict[word] for word in self.title.lower().split()]
        return [[self.index], [categories_dict[genre] for genre in self.categories], words]


class UserInfo:
    """A row of users.dat."""

    def __init__(self, index: int | str, gender: str, age: int | str, job_id: int | str) -> None:
        self.index, self.is_male = int(index), {"M": True, "F": False}[gender]
        self.age, self.job_id = age_table.index(int(age)), int(job_id)

    def value(self) -> list[list[int]]:
        """The ids of the user and of their gender, age group and job."""
        return [[self.index], [int(not self.is_male)], [self.age], [self.job_id]]


def _movie(fields: list[str]) -> MovieInfo:
    index, title, genres = fields
    return MovieInfo(index, genres.split("|"), re.sub(r"\(\d+\)$", "", title))


def _user(fields: list[str]) -> UserInfo:
    index, gender, age, job, _ = fields
    return UserInfo(index, gender, age, job)


class Movielens(Dataset):
    """The four values of `UserInfo`, the three of `MovieInfo`, and a rating [1] as twice the stars less 5."""

    def __init__(
        self,
        data_file: PathLike | None = None,
        mode: str = "train",
        test_ratio: float = 0.1,
        rand_seed: int = 0,
        download: bool = True,
    ) -> None:
        self.mode = choose(self, "mode", mode, ("train", "test"))
        self.data_file = _ARCHIVE.locate(data_file, "data_file", download)
        self.test_ratio, self.rand_seed = test_ratio, rand_seed
        names = ("movies.dat", "users.dat", "ratings.dat")
        files = dict(zip(names, named_members(self.data_file, *names)))

        def rows(name: str, layout: str, convert: Callable[[list[str]], Any]) -> list[Any]:
            with parsing(
                files[name].removeprefix(codecs.BOM_UTF8), f"{self.data_file}:{name}", layout, "latin1"
            ) as lines:
                return [convert(line.split("::")) for line in lines if line]

        movies = rows("movies.dat", "id::title::genres", _movie)
        self.movie_info = {movie.index: movie for movie in movies}
        self.user_info = {user.index: user for user in rows("users.dat", "id::gender::age::job::zip", _user)}
        self.categories_dict = numbered(sorted({genre for movie in movies for genre in movie.categories}))
        self.movie_title_dict = numbered(sorted({word for movie in movies for word in movie.title.lower().split()}))
        user_ids = {index: user.value() for index, user in self.user_info.items()}
        movie_ids = {movie.index: movie.value(self.categories_dict, self.movie_title_dict) for movie in movies}

        def rating(fields: list[str]) -> list[list[Any]]:
            user, movie, stars, _ = fields
            return [*user_ids[int(user)], *movie_ids[int(movie)], [2 * float(stars) - 5]]

        ratings = rows("ratings.dat", "user::movie::stars::time, of a listed user and movie", rating)
        held_out = np.random.RandomState(rand_seed).random_sample(len(ratings)) < test_ratio
        self.data = [ratings[i] for i in np.flatnonzero(held_out == (self.mode == "test"))]

    def __getitem__(self, idx: int) -> tuple[np.ndarray, ...]:
        return (*id_arrays(*self.data[idx][:-1]), np.array(self.data[idx][-1]))

    def __len__(self) -> int:
        return len(self.data)
