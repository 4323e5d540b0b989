project('app', 'c', default_options: ['buildtype=plain', 'warning_level=0', 'b_staticpic=false'])

expat = static_library('expat', 'vendor/xmlparse.c', 'vendor/xmlrole.c', 'vendor/xmltok.c',
  c_args: ['-DNDEBUG', '-DHAVE_MEMMOVE', '-DBYTEORDER=1234', '-DXML_NS', '-DXML_DTD', '-DXML_CONTEXT_BYTES=1024'])

executable('app', 'driver.c', 'support/print.c',
  include_directories: ['support', 'vendor'], link_with: expat)
