"""Draws pictures with OpenGL. Import it only once a PsychoPy window is open.

The graphics card works out every pixel, so a frame or a change of stimulus costs the CPU only a
few numbers. Only calls that both pyglet 1.4 (Windows) and 1.5 have are used.
"""

from collections.abc import Sequence
from ctypes import byref
from math import cos, radians, sin

from psychopy.visual.shaders import compileProgram
from pyglet import gl

from rigloop.core.stimuli import Bar, Dark, Grating, Grey, Stimulus
from rigloop.drivers.display import shaders
from rigloop.drivers.display.interface import Picture
from rigloop.drivers.display.luminance import grey_level, level_table
from rigloop.drivers.display.settings import ScreenSettings
from rigloop.drivers.display.spool import Spool

_SET_UNIFORM = {1: gl.glUniform1f, 2: gl.glUniform2f, 3: gl.glUniform3f}


class Program:
    def __init__(self, source: str) -> None:
        self._handle = compileProgram(shaders.VERTEX, source)
        self._places: dict[str, int] = {}

    def use(self, **uniforms: float | tuple[float, ...]) -> None:
        gl.glUseProgram(self._handle)
        for name, value in uniforms.items():
            values = value if isinstance(value, tuple) else (value,)
            _SET_UNIFORM[len(values)](self.place(name), *values)

    def place(self, name: str) -> int:
        if name not in self._places:
            self._places[name] = gl.glGetUniformLocation(self._handle, name.encode())
        return self._places[name]


class MovieTexture:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._loaded = -1
        self.rows, self.columns = spool.clip.shape
        self._handle = _new_texture(gl.GL_TEXTURE_2D, gl.GL_LINEAR)
        layout = (self.columns, self.rows, 0, gl.GL_LUMINANCE, gl.GL_UNSIGNED_BYTE)
        gl.glTexImage2D(gl.GL_TEXTURE_2D, 0, gl.GL_LUMINANCE8, *layout, None)

    def bind(self, index: int) -> None:
        gl.glBindTexture(gl.GL_TEXTURE_2D, self._handle)
        if index != self._loaded:
            self._loaded, frame = index, self._spool.read(index)
            layout = (self.columns, self.rows, gl.GL_LUMINANCE, gl.GL_UNSIGNED_BYTE)
            gl.glTexSubImage2D(gl.GL_TEXTURE_2D, 0, 0, 0, *layout, frame.ctypes.data)


class Painter:
    def __init__(
        self, settings: ScreenSettings, size_px: tuple[int, int], spools: Sequence[Spool]
    ) -> None:
        self._size_px = width, height = size_px
        self._grey = grey_level(settings) / 255
        cm_per_px = (settings.width_cm / width, settings.height_cm / height)
        patch_width, patch_height = (round(settings.patch_cm / each) for each in cm_per_px)
        self._patch_px = (
            width - patch_width if settings.patch_corner.endswith("right") else 0,
            height - patch_height if settings.patch_corner.startswith("top") else 0,
            patch_width,
            patch_height,
        )
        for unwanted in (gl.GL_BLEND, gl.GL_DEPTH_TEST, gl.GL_DITHER):
            gl.glDisable(unwanted)
        gl.glEnable(gl.GL_SCISSOR_TEST)
        gl.glPixelStorei(gl.GL_UNPACK_ALIGNMENT, 1)

        # Gamma is applied here, not by the card's ramp, which some drivers ignore in silence.
        gl.glActiveTexture(gl.GL_TEXTURE1)
        _new_texture(gl.GL_TEXTURE_1D, gl.GL_NEAREST)
        levels = level_table(settings)
        layout = (len(levels), 0, gl.GL_LUMINANCE, gl.GL_UNSIGNED_BYTE)
        gl.glTexImage1D(gl.GL_TEXTURE_1D, 0, gl.GL_LUMINANCE8, *layout, levels.ctypes.data)
        gl.glActiveTexture(gl.GL_TEXTURE0)
        self._movies: dict[Stimulus, MovieTexture] = {
            spool.clip.movie: MovieTexture(spool) for spool in spools
        }

        programs = map(Program, (shaders.GRATING, shaders.BAR, shaders.MOVIE))
        self._grating, self._bar, self._movie = programs
        corner_cm = (
            -settings.width_cm / 2 - settings.eye_x_cm,
            -settings.height_cm / 2 - settings.eye_y_cm,
            settings.distance_cm,
        )
        for program in (self._grating, self._bar, self._movie):
            program.use(cm_per_px=cm_per_px, corner_cm=corner_cm)
            gl.glUniform1i(program.place("levels"), 1)
        gl.glUseProgram(0)

    def draw(self, picture: Picture) -> None:
        """Into the back buffer. Nothing is seen until the window flips."""
        stimulus = picture.stimulus
        gl.glViewport(0, 0, *self._size_px)
        gl.glScissor(0, 0, *self._size_px)
        if isinstance(stimulus, Grey | Dark):
            _fill(self._grey if isinstance(stimulus, Grey) else 0)
        else:
            if isinstance(stimulus, Grating):
                self._use_grating(stimulus, picture)
            elif isinstance(stimulus, Bar):
                self._use_bar(stimulus, picture)
            else:
                self._use_movie(self._movies[stimulus], picture)
            gl.glRectf(-1, -1, 1, 1)
            gl.glUseProgram(0)
        gl.glScissor(*self._patch_px)
        _fill(1 if picture.patch_white else 0)
        gl.glScissor(0, 0, *self._size_px)

    def wait(self) -> None:
        """Until the graphics card has finished drawing."""
        gl.glFinish()

    def _use_grating(self, grating: Grating, picture: Picture) -> None:
        across, away = reversed(_unit(grating.azimuth_deg))
        level, up = _unit(grating.elevation_deg)
        self._grating.use(
            direction=_unit(grating.direction_deg),
            cycles_per_deg=grating.spatial_frequency_cpd,
            phase_cycles=picture.phase_cycles,
            contrast=grating.contrast,
            is_square=grating.profile == "square",
            centre=(level * across, up, level * away),
            cos_radius=cos(radians(min(grating.diameter_deg or 360, 360) / 2)),
        )

    def _use_bar(self, bar: Bar, picture: Picture) -> None:
        self._bar.use(
            direction=_unit(bar.direction_deg),
            bar_deg=picture.bar_deg,
            width_deg=bar.width_deg,
            check_deg=bar.check_deg,
            phase_cycles=picture.phase_cycles,
            contrast=bar.contrast,
        )

    def _use_movie(self, texture: MovieTexture, picture: Picture) -> None:
        texture.bind(picture.movie_frame)
        width, height = self._size_px
        scale = min(width / texture.columns, height / texture.rows)
        self._movie.use(
            middle_px=(width / 2, height / 2),
            size_px=(scale * texture.columns, scale * texture.rows),
        )


def _unit(angle_deg: float) -> tuple[float, float]:
    return cos(radians(angle_deg)), sin(radians(angle_deg))


def _fill(level: float) -> None:
    gl.glClearColor(level, level, level, 1)
    gl.glClear(gl.GL_COLOR_BUFFER_BIT)


def _new_texture(target: int, filtering: int) -> int:
    handle = gl.GLuint()
    gl.glGenTextures(1, byref(handle))
    gl.glBindTexture(target, handle)
    for key in (gl.GL_TEXTURE_MIN_FILTER, gl.GL_TEXTURE_MAG_FILTER):
        gl.glTexParameteri(target, key, filtering)
    for key in (gl.GL_TEXTURE_WRAP_S, gl.GL_TEXTURE_WRAP_T):
        gl.glTexParameteri(target, key, gl.GL_CLAMP_TO_EDGE)
    return int(handle.value)
