// Linked statically, so that nothing can be preloaded into it.
int main(int argc, char** /*argv*/) { return argc - 1; }
