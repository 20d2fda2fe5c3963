"""The stimuli as GLSL 1.20, which every OpenGL 2.1 driver runs. Each gives a pixel's luminance."""

VERTEX = """#version 120
void main() { gl_Position = gl_Vertex; }
"""

_SHARED = """#version 120
uniform sampler1D levels;  // grey level, by the square root of luminance
uniform vec2 cm_per_px;
uniform vec3 corner_cm;    // the bottom left corner, from the eye: right, up, away

// The unit vector from the eye to this pixel.
vec3 ray() { return normalize(corner_cm + vec3(gl_FragCoord.xy * cm_per_px, 0.0)); }

// Latitude on a sphere round the eye, whose pole lies along `direction` in the screen's plane.
// It grows by one degree for each degree of visual angle, everywhere on the screen.
float angle_deg(vec3 to_pixel, vec2 direction) {
    // Drivers' asin is often a rough fit; their atan is far closer.
    float height = dot(to_pixel.xy, direction);
    return degrees(atan(height * inversesqrt(1.0 - height * height)));
}

// From -1 (black) through 0 (grey) to 1 (white).
void paint(float value) { gl_FragColor = texture1D(levels, sqrt(max(0.5 + 0.5 * value, 0.0))); }

float square_wave(float cycles) { return fract(cycles) < 0.5 ? 1.0 : -1.0; }
"""

GRATING = (
    _SHARED
    + """
uniform vec2 direction;
uniform float cycles_per_deg, phase_cycles, contrast, is_square;
uniform vec3 centre;       // a unit vector to the middle of the patch
uniform float cos_radius;

void main() {
    vec3 to_pixel = ray();
    float cycles = fract(cycles_per_deg * angle_deg(to_pixel, direction) - phase_cycles);
    float wave = mix(sin(6.28318531 * cycles), square_wave(cycles), is_square);
    paint(contrast * wave * step(cos_radius, dot(to_pixel, centre)));
}
"""
)

BAR = (
    _SHARED
    + """
uniform vec2 direction;
uniform float bar_deg, width_deg, check_deg, phase_cycles, contrast;

void main() {
    vec3 to_pixel = ray();
    float latitude = angle_deg(to_pixel, direction);
    float longitude = degrees(atan(dot(to_pixel.xy, vec2(-direction.y, direction.x)) / to_pixel.z));
    vec2 cycles = 0.5 * vec2(latitude, longitude) / check_deg;
    float checks = square_wave(cycles.x) * square_wave(cycles.y);
    float in_bar = step(abs(latitude - bar_deg), 0.5 * width_deg);
    paint(contrast * checks * square_wave(phase_cycles) * in_bar);
}
"""
)

MOVIE = (
    _SHARED
    + """
uniform sampler2D frame;
uniform vec2 middle_px, size_px;

void main() {
    vec2 place = (gl_FragCoord.xy - middle_px) / size_px;
    float inside = step(max(abs(place.x), abs(place.y)), 0.5);
    paint(inside * (2.0 * texture2D(frame, vec2(0.5 + place.x, 0.5 - place.y)).r - 1.0));
}
"""
)
