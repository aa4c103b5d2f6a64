name: fibseg
display_name: fibseg
