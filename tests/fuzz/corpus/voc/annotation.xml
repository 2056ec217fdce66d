<?xml version="1.0" encoding="utf-8"?>
<annotation>
  <filename>a.png</filename>
  <size><width>20</width><height>12</height></size>
  <object>
    <name>cat &amp; dog</name>
    <difficult>1</difficult>
    <bndbox><xmin>1.5</xmin><ymin>-2</ymin><xmax>17</xmax><ymax>9</ymax></bndbox>
    <part><name>head</name><bndbox><xmin>2</xmin><ymin>2</ymin><xmax>4</xmax><ymax>4</ymax></bndbox></part>
  </object>
</annotation>
