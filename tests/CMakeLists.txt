foreach(folder support unit cluster reference fuzz)
  add_subdirectory(${folder})
endforeach()
