a: &x {b: [1, -2.5, 1e-3], c: Yes}
d: *x
e:
  - "q\n"
  - ~
  - '0x1'
f: |
  text
