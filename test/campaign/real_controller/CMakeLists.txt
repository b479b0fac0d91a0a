cmake_minimum_required(VERSION 3.16)
project(stepped_controller C CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(joint_trajectory_controller REQUIRED)
# ROS's C libraries name Python's symbols without linking to it.
find_package(Python3 REQUIRED COMPONENTS Development)
add_executable(stepped_controller stepped_controller.cpp)
target_link_libraries(stepped_controller
  joint_trajectory_controller::joint_trajectory_controller -Wl,--no-as-needed Python3::Python)
