# Installs the licences of the libraries that are compiled in, which ask to go with every binary.
file(READ ${fft_folder}/pythonic/numpy/fft/pocketfft.hpp header LIMIT 4096)
string(FIND "${header}" "*/" end_of_notice)
string(SUBSTRING "${header}" 2 ${end_of_notice} notice)
string(REPLACE "*/" "" notice "${notice}")
file(WRITE ${PROJECT_BINARY_DIR}/pocketfft.txt "${notice}")
install(FILES ${PROJECT_BINARY_DIR}/pocketfft.txt DESTINATION sampan/licenses)

foreach(folder IN ITEMS ${json_folder} ${nanobind_folder})
  cmake_path(GET folder FILENAME package)
  file(GLOB licence ${folder}-*.dist-info/licenses/LICENSE)
  install(FILES ${licence} DESTINATION sampan/licenses RENAME ${package}.txt)
endforeach()
