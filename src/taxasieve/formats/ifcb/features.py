"""Files of IFCB features: a row for each ROI, in pixels."""

_OF_A_BLOB = """Area Biovolume BoundingBox_xwidth BoundingBox_ywidth ConvexArea ConvexPerimeter
    Eccentricity EquivDiameter Extent MajorAxisLength MinorAxisLength Orientation Perimeter
    RepresentativeWidth Solidity SurfaceArea maxFeretDiameter minFeretDiameter"""
_SUMMED = """Area Biovolume ConvexArea ConvexPerimeter MajorAxisLength MinorAxisLength Perimeter
    SurfaceArea"""
# Those of version 4, after `roi_number`.
COLUMNS = (
    *_OF_A_BLOB.split(),
    "numBlobs",
    *(f"summed{name}" for name in _SUMMED.split()),
    "Area_over_PerimeterSquared",
    "Area_over_Perimeter",
    "summedConvexPerimeter_over_Perimeter",
)
