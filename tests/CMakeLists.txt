foreach(folder support unit cluster cuda plugin reference fuzz)
  add_subdirectory(${folder})
endforeach()
