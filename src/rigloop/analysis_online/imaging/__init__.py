"""From a microscope's frames to tables, signals and warnings. `pipeline` joins the rest."""
