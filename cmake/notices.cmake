# Installs the licences of the libraries that are compiled in, which ask to go with every binary.
foreach(folder IN ITEMS ${json_folder} ${nanobind_folder})
  cmake_path(GET folder FILENAME package)
  file(GLOB licence ${folder}-*.dist-info/licenses/LICENSE)
  install(FILES ${licence} DESTINATION sampan/licenses RENAME ${package}.txt)
endforeach()
