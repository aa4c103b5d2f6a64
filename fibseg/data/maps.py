"""What the headers of the maps with several volumes say of their order."""

MAP_DESCRIPTIONS = {
    "tensor": "tensor: xx xy yy xz yz zz in RAS+ axes, mm^2/s",
    "tensor_mrtrix": "tensor for MRtrix3: xx yy zz xy xz yz in RAS+ axes, mm^2/s",
    "tensor_fsl": "tensor for FSL: xx xy xz yy yz zz in the bvec file's axes, mm^2/s",
    "fod": "fiber orientations: MRtrix3's spherical harmonics in RAS+ axes",
}
