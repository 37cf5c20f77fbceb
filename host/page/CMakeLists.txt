# The page's files become one document inside the program.
set(scripts dom.js markdown.js server.js saved.js attachments.js chat.js status.js plugins.js main.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html page.css ${scripts})
file(READ page.css STYLE)
set(SCRIPT "")
foreach(script IN LISTS scripts)
  file(READ ${script} text)
  string(APPEND SCRIPT "${text}")
endforeach()
file(READ page.html html)
string(CONFIGURE "${html}" html @ONLY)
file(CONFIGURE OUTPUT document.cpp @ONLY CONTENT [[
namespace tf::host {
extern const char* const kPageDocument = R"page(@html@)page";
}
]])

add_library(tf_page STATIC page.cpp ${CMAKE_CURRENT_BINARY_DIR}/document.cpp)
target_link_libraries(tf_page PUBLIC tf_http PRIVATE fmt::fmt)
