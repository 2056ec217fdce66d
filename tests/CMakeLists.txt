foreach(folder support unit cluster cuda reference fuzz)
  add_subdirectory(${folder})
endforeach()
