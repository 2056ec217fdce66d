foreach(folder support unit client cluster cuda plugin reference fuzz)
  add_subdirectory(${folder})
endforeach()
