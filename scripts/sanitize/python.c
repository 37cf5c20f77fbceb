/* Python in a program that holds the sanitizer's runtime. The first argument is the interpreter to stand in for. */
int Py_BytesMain(int count, char** words);

int main(int count, char** words) { return Py_BytesMain(count - 1, words + 1); }
