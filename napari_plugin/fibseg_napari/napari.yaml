name: fibseg
display_name: fibseg
contributions:
  commands:
    - id: fibseg.panel
      title: Fiber bundles
      python_name: fibseg_napari._app:PanelDock
    - id: fibseg.tracking
      title: Tracking
      python_name: fibseg_napari._app:TrackingDock
    - id: fibseg.ensemble
      title: Ensemble clustering
      python_name: fibseg_napari.ensemble.dock:EnsembleDock
    - id: fibseg.get_reader
      title: Open scans, tractograms and cases
      python_name: fibseg_napari._contributions:get_reader
    - id: fibseg.write_fibers
      title: Save the fibers with their bundles
      python_name: fibseg_napari._contributions:write_fibers
    - id: fibseg.write_image
      title: Save an image or a mask as NIfTI
      python_name: fibseg_napari._contributions:write_image
    - id: fibseg.write_labels
      title: Save a mask as NIfTI
      python_name: fibseg_napari._contributions:write_image
    - id: fibseg.sample_phantom
      title: Track the phantom
      python_name: fibseg_napari._contributions:sample_phantom
    - id: fibseg.sample_bundles
      title: Open dipy's bundles
      python_name: fibseg_napari._contributions:sample_bundles
    - id: fibseg.sample_scan
      title: Download and track a real scan
      python_name: fibseg_napari._contributions:sample_scan
  widgets:
    - command: fibseg.panel
      display_name: Fiber bundles
    - command: fibseg.tracking
      display_name: Tracking
    - command: fibseg.ensemble
      display_name: Ensemble clustering
  readers:
    - command: fibseg.get_reader
      accepts_directories: true
      filename_patterns:
        [
          "*.fibseg",
          "*.nii", "*.nii.gz", "*.mif", "*.mif.gz", "*.nrrd", "*.nhdr", "*.mgz", "*.mgh",
          "*.trx", "*.trk", "*.trk.gz", "*.tck", "*.vtk", "*.vtp", "*.tt.gz",
          "*.bval", "*.bvec", "*.b",
          "*.dcm", "*.ima", "*.zip", "*DICOMDIR",
        ]
  writers:
    - command: fibseg.write_fibers
      display_name: tractogram
      layer_types: [vectors]
      filename_extensions: [.trx, .trk, .tck, .vtk, .vtp]
    - command: fibseg.write_image
      display_name: NIfTI image
      layer_types: [image]
      filename_extensions: [.nii.gz, .nii]
    - command: fibseg.write_labels
      display_name: NIfTI mask
      layer_types: [labels]
      filename_extensions: [.nii.gz, .nii]
  sample_data:
    - command: fibseg.sample_phantom
      key: phantom
      display_name: Phantom scan (generated)
    - command: fibseg.sample_bundles
      key: bundles
      display_name: Real bundles (from dipy)
    - command: fibseg.sample_scan
      key: scan
      display_name: Real scan (downloads through dipy)
