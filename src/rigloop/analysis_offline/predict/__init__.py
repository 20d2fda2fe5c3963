"""Predicts α, β and γ from a mouse's condition (Lukšys, Sandi & Gerstner 2008, section 5)."""

from rigloop.analysis_offline.predict.analysis import TARGETS, predict_parameters
from rigloop.analysis_offline.predict.page import predict_page

__all__ = ["TARGETS", "predict_page", "predict_parameters"]
