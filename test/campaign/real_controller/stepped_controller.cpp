// Runs the installed joint_trajectory_controller one cycle at a time, on a clock that the caller
// sets. Requests come on stdin and answers go to stdout; __init__.py has their layout.
//
//   stepped_controller RATE_HZ JOINT...

#include <rcl/time.h>

#include <cstdio>
#include <cstdlib>
#include <joint_trajectory_controller/joint_trajectory_controller.hpp>
#include <rclcpp/serialization.hpp>

using hardware_interface::CommandInterface;
using hardware_interface::StateInterface;
using trajectory_msgs::msg::JointTrajectory;

template <typename T>
void take(T * values, size_t count = 1)
{
  if (fread(values, sizeof(T), count, stdin) != count) std::_Exit(0);
}

void give(const std::vector<double> & values) { fwrite(values.data(), 8, values.size(), stdout); }

class Stepped : public joint_trajectory_controller::JointTrajectoryController
{
public:
  Stepped(unsigned rate_hz, const std::vector<std::string> & joints)
  : joints_(joints),
    period_(0, 1000000000 / rate_hz),
    command_(joints.size()),
    state_(2 * joints.size())
  {
    auto options = define_custom_node_options();
    options.parameter_overrides({
      {"joints", joints},
      {"command_interfaces", std::vector<std::string>{"position"}},
      {"state_interfaces", std::vector<std::string>{"position", "velocity"}},
      {"interpolate_from_desired_state", true},
    });
    init("stepped_controller", "", rate_hz, "", options);
    configure();
    joints_angle_wraparound_.assign(joints.size(), false);  // as a URDF would have said
    rcl_enable_ros_time_override(get_node()->get_clock()->get_clock_handle());
  }

  void serve()
  {
    char request;
    int64_t now_ns;
    take(&request), take(&now_ns);
    rcl_set_ros_time_override(get_node()->get_clock()->get_clock_handle(), now_ns);
    if (request == 'p') place();
    if (request == 'a') activate();
    if (request == 'd' && active_) deactivate();
    if (request == 'm') receive();
    if (request == 'u') run_cycle(now_ns);
    fflush(stdout);
  }

private:
  void place()
  {
    take(command_.data(), command_.size());
    std::fill(std::copy(command_.begin(), command_.end(), state_.begin()), state_.end(), 0.0);
  }

  void activate()
  {
    std::vector<hardware_interface::LoanedCommandInterface> commands;
    std::vector<hardware_interface::LoanedStateInterface> states;
    for (size_t i = 0; i < joints_.size(); ++i)
    {
      commands_.push_back(std::make_shared<CommandInterface>(joints_[i], "position", &command_[i]));
      commands.emplace_back(commands_.back(), nullptr);
      for (size_t order : {0, 1})
      {
        double * value = &state_[order * joints_.size() + i];
        const char * name = order ? "velocity" : "position";
        states_.push_back(std::make_shared<StateInterface>(joints_[i], name, value));
        states.emplace_back(states_.back());
      }
    }
    assign_interfaces(std::move(commands), std::move(states));
    get_node()->activate();
    active_ = true;
  }

  void deactivate()
  {
    get_node()->deactivate();
    release_interfaces();
    commands_.clear(), states_.clear();
    active_ = false;
  }

  void receive()
  {
    uint32_t size;
    take(&size);
    rclcpp::SerializedMessage bytes(size);
    take(bytes.get_rcl_serialized_message().buffer, size);
    bytes.get_rcl_serialized_message().buffer_length = size;
    auto message = std::make_shared<JointTrajectory>();
    rclcpp::Serialization<JointTrajectory>().deserialize_message(&bytes, message.get());
    putchar(validate_trajectory_msg(*message));
    topic_callback(message);
  }

  void run_cycle(int64_t now_ns)
  {
    double scaling;
    take(&scaling), take(state_.data(), state_.size());
    scaling_factor_ = scaling;
    if (active_) update(rclcpp::Time(now_ns, RCL_ROS_TIME), period_);
    give(command_), give(state_desired_.positions), give(state_desired_.velocities);
  }

  std::vector<std::string> joints_;
  rclcpp::Duration period_;
  std::vector<double> command_, state_;
  std::vector<CommandInterface::SharedPtr> commands_;
  std::vector<StateInterface::SharedPtr> states_;
  bool active_ = false;
};

int main(int argc, char ** argv)
{
  rclcpp::init(0, nullptr);
  Stepped controller(std::atoi(argv[1]), {argv + 2, argv + argc});
  while (true) controller.serve();
}
